"""Policy search: a strategy proposes network weights and Monte-Carlo returns score them."""
