"""This package measures how often the audit agrees with a real loader on published wheels, sound and broken."""
