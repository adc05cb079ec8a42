"""This package interprets start-up code against a modelled process. A value that it cannot know is `Unknown`."""
