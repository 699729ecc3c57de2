"""In every text format, the reader returns the trials that were written."""

import csv
import io

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.data.support import load_trials, write_table

LABELS = st.from_regex(r"0?[1-9]|[a-zé][a-z0-9 ,;\"]{0,4}[0-9]", fullmatch=True)
RESPONSES = st.lists(
    st.integers(0, 50_000).map(lambda number: (10 * number + 3) / 1e5), min_size=4, max_size=9
)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    responses_by_participant=st.dictionaries(LABELS, RESPONSES, min_size=1, max_size=4),
    delimiter=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    line_ending=st.sampled_from(["\n", "\r\n"]),
    preamble=st.sampled_from(["", "\ufeff", "Experiment 1\n\n"]),
    format_name=st.sampled_from([str.lower, str.upper, " {} ".format]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    random=st.randoms(use_true_random=False),
)
def test_saved_table_round_trips(
    responses_by_participant,
    delimiter,
    decimal,
    line_ending,
    preamble,
    format_name,
    quoting,
    random,
):
    rows = [
        {"participant": name, "trial": trial + 1, "target": trial % 3 + 1, "response": response}
        for name, responses in responses_by_participant.items()
        for trial, response in enumerate(responses)
    ]
    columns = random.sample(list(rows[0]), 4)
    cells = [
        [
            *(
                {**row, "response": f"{row['response']:.5f}".replace(".", decimal)}[column]
                for column in columns
            )
        ]
        for row in rows
    ]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_ending, quoting=quoting)
    writer.writerows([map(format_name, columns), *random.sample([*cells, []], len(cells) + 1)])

    dataset = load_trials(write_table(preamble + text.getvalue()), "production")
    assert sorted(dataset.participants) == sorted(responses_by_participant)
    responses = np.concatenate([responses_by_participant[name] for name in dataset.participants])
    np.testing.assert_allclose(dataset.trials.response, responses, atol=1e-12)
    assert dataset.settings.sha256 == load_trials(pd.DataFrame(rows), "production").settings.sha256
