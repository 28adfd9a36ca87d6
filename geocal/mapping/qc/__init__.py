"""Quality control: a flag and a reason for each reading. Nothing is dropped."""
