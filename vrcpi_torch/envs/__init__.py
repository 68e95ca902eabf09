"""Everything that knows Gymnasium: spaces, masks, back ends and episode boundaries."""
