"""What can be done with a finished policy: certify, distil, export or watch it."""
