"""Seeded studies of how often the QA gate fails spoiled jobs and passes sound ones."""
