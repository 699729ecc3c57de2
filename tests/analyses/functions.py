"""Function models with closed-form statistics. catfit loads this file as a plug-in."""


def line(parameters, rng, replication_count):
    noise = rng.normal(size=(2, replication_count))
    return {"x": parameters["a"] + noise[0], "y": parameters["a"] + parameters["b"] + noise[1]}


def flat(parameters, rng, replication_count):
    return line(parameters | {"b": 0}, rng, replication_count)


def exact(parameters, rng, replication_count):
    a, b = parameters["a"], parameters["b"]
    return {"x": a, "y": a + b, "twice": 2 * a}


def pooled(parameters, rng, replication_count):
    """`sd` is one number for all replications, and `mean` has a value for each."""
    sd = parameters["s"] * rng.normal(size=replication_count).std()
    return {"sd": sd, "mean": rng.normal(size=replication_count)}
