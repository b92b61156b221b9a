import pandas as pd

import finml_core as fm
from finml_app.analyses.anomalies.outliers.view import render_row_outliers
from finml_app.analyses.anomalies.view import render_market_anomalies
from finml_app.ui.page import open_page

with open_page("anomalies") as page:
    data = page.dataset.data
    if isinstance(data, fm.Market):
        render_market_anomalies(page, data)
    elif isinstance(data, pd.DataFrame):
        render_row_outliers(page, data)
    else:
        raise page.make_data_error("a market, or a table")
