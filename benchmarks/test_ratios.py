"""The script of speed targets still runs. Its figures mean nothing at this size."""

from benchmarks import ratios


def test_every_row_is_printed(capsys):
    # Start-up is left out, since it compiles the engine again.
    parts = [part for part in ratios.PARTS if part != "start-up"]
    ratios.main([*parts, "--size", "10000", "--repeats", "1"])
    rows = capsys.readouterr().out
    assert rows.count("two threads to one") == 6
    assert rows.count("to NumPy") == 18
