"""What every part shares: protocols, requests, runs and the interface of a kind of task."""
