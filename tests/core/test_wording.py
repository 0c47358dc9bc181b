from litepick.core.wording import number, percent, short_reason


def test_figures_are_never_rounded_into_a_different_claim():
    assert list(map(number, (0.00004321, 4.2, 99.96, 12345.6, 0))) == ["0.0000432", "4.2", "100", "12,346", "0"]
    shares = (0.99999, 0.9996, 1, 0.5, 0.125, 1e-9, 0, 12.5)
    assert list(map(percent, shares)) == ["99.9%", "99.9%", "100%", "50%", "12.5%", "<0.1%", "0%", "1,250%"]
    assert [percent(share, 0) for share in (0.996, 0.512, 0.004)] == ["99.6%", "51%", "<1%"]


def test_a_librarys_error_fits_inside_a_sentence():
    assert short_reason(" No such\n  layer. ") == "No such layer"
    assert len(short_reason("long " * 100)) <= 300
