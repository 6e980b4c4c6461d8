"""The user's colour and depth, checked; and the crops that networks see."""
