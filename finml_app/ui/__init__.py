"""Page layout, controls and the other Streamlit parts that all pages share."""
