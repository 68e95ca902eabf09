"""From many learning curves to tables and figures."""
