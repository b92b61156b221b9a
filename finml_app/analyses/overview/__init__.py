"""The Overview page: growth, drawdown, volatility and correlation."""
