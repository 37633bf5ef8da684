"""What the autograders for Gradescope and Classroom 50 run."""
