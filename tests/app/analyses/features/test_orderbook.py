import pytest

from finml_core.features.orderbook.simulate import simulate_book

BOOK = simulate_book(300, levels=1)


@pytest.fixture
def app(visit):
    return visit("features", tab="book", assets=["AAPL"], start="2022-01-01")


def upload_file(app, name, text):
    app.main.file_uploader[0].set_value([(name, text.encode(), "text/csv")]).run()
    assert not app.exception
    assert not app.error
    return app.script.variables["book"]


def click_button(app, label):
    next(button for button in app.button if button.label.startswith(label)).click().run()
    return app.script.variables["book"]


def test_default_book_is_simulated_and_follows_the_signal_slider(app):
    def get_page_text():
        return " ".join(text.value for text in app.markdown)

    assert "**simulated**" in get_page_text()
    assert "Imbalance predicts the next move." in get_page_text()
    check = app.script.variables["book_check"]
    assert check.signal.slope == pytest.approx(0.02 * (1 - 0.9**10), abs=2 * check.signal.margin)
    app.slider(key="features.book.signal").set_value(0.0).run()
    assert "not shown to predict" in get_page_text()
    low, high = app.script.variables["book_check"].signal.interval
    assert low < 0 < high


def test_uploads_accumulate_and_an_invalid_file_keeps_the_book(app):
    assert upload_file(app, "mine.csv", BOOK.quotes.to_csv()).trades is None
    assert len(upload_file(app, "trades.csv", BOOK.trades.to_csv()).trades) == len(BOOK.trades)
    book = upload_file(app, "[x](y).csv", "Date,Close\n2024-01-02,1.5\n")
    assert r"\[x\](y).csv has the columns" in app.warning[0].value
    assert (book.name, len(book.trades)) == ("mine", len(BOOK.trades))
    assert app.script.variables["market"].assets.tolist() == ["AAPL"]
    assert click_button(app, "Close them").truth


def test_incomplete_lobster_pair_is_kept_until_completed(app):
    assert upload_file(app, "m.csv", "34200.1,1,1,5,999000,1\n34201.1,4,1,5,999000,1\n").truth
    assert "Add its order-book file" in app.warning[0].value
    assert upload_file(app, "o.csv", "1001000,50,999000,70\n" * 2).trades["side"].tolist() == [-1]
    assert not app.warning


def test_choosing_a_symbol_is_one_click(app):
    upload_file(app, "a.csv", "time,symbol,bid,ask\n09:30:00,ONE,1.5,2.5\n09:30:01,TWO,3.5,4.5\n")
    assert click_button(app, "TWO").name == "TWO"
