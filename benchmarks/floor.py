"""The baseline for all page timings: a Streamlit app with one slider and one Plotly line."""

import numpy as np
import plotly.graph_objects as go
import streamlit as st

power = st.slider("Power", 1, 100, 1)
x = np.linspace(0, 1, 100)
st.plotly_chart(go.Figure(go.Scatter(x=x, y=x**power)))
