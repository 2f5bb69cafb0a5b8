"""The pipeline from a table and examples to a concept. Nothing else imports the engine."""
