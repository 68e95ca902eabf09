"""Playing environments: their spaces, masks, back ends and episode boundaries."""
