from benchmarks.faults import FAILURES, measure


async def test_a_short_fault_run():
    tally = await measure(1500, seed=7)
    assert {label: tally[label] for label in FAILURES} == dict.fromkeys(FAILURES, 0)
    assert min(tally["cache hits"], tally["retries"], tally["errors passed to the model"]) > 0
    assert min(tally["cancelled calls"], tally["writes refused under overload"]) > 0
    assert min(tally["writes from scripts"], tally["scripts that failed"]) > 0
    assert tally["memory growth, kB"] < 2000
