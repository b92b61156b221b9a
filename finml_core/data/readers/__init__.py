"""The readers that assemble a market, a table or baskets from parsed sheets, or from Yahoo."""
