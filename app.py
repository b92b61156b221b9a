"""FinML Explorer: ``streamlit run app.py``."""

from finml_app.ui.navigation import render_navigation

render_navigation().run()
