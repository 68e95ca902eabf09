"""Looking for better rewards once the policy has stopped improving."""
