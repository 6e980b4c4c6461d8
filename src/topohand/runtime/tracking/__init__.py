"""Hands through time: association, filtering, and looking ahead in a recording."""
