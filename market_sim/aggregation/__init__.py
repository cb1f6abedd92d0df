"""The trusted party between the users and the buyer, and what it lets the buyer see."""
