"""The terminal output of a prediction."""

from catfit.analyses.predict.result import PredictionResult
from catfit.reporting.document import describe_data
from catfit.reporting.terminal import print_text


def print_prediction(result: PredictionResult) -> None:
    """Print the settings, the log likelihoods and the location of the table."""
    values = {**result.parameters, **result.options}
    print_text(f"{result.model}, {result.task}, {result.rows:,} trials in {result.out}", "bold")
    print_text(", ".join(f"{name}={value}" for name, value in values.items()) + "\n")
    for sentence in describe_data(result.data):
        print_text(sentence)
    totals = (
        ("", result.trials, result.log_likelihood),
        ("held-out ", result.held_out_trials, result.held_out_log_likelihood),
    )
    for kind, count, total in totals:
        if count:
            value = "minus infinity; set lapse above 0" if total is None else f"{total:,.1f}"
            print_text(f"The log likelihood of {count:,} {kind}responses is {value}.")
