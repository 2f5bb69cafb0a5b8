"""What a person's yes and no do to the chances, and which row to ask about next."""
