import numpy as np

from litepick.accuracy.borderline_rows import borderline_rows
from litepick.records.roles import Classes, Roles

ROLES = Roles(by_output={"logits": [Classes(scores="logits", width=2)]})


def test_a_few_easy_texts_still_give_enough_unsure_rows():
    random = np.random.default_rng(0)
    # Tokens up to 50 speak for one class and the others against it, so strongly that most blends are easy too.
    weights = np.where(np.arange(101) <= 50, 1, -1) * random.uniform(10, 40, 101)

    def run(row):
        return {"logits": np.float32([[0, weights[row["ids"]].sum()]])}

    samples = [{"ids": random.choice(50, (1, 8), replace=False) + first} for first in (1, 51) * 4]
    rows = list(borderline_rows(samples, list(map(run, samples)), ROLES, run, tokens=["ids"]))
    assert len({row["ids"].tobytes() for row in rows}) >= 8
    assert all(abs(run(row)["logits"][0, 1]) < np.log(9) for row in rows)
