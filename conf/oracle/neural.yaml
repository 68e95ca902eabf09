name: neural  # conv for images, and otherwise mlp
