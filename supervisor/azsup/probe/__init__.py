"""What runs unasked inside a script. Standard library only, and Python 3.8."""
