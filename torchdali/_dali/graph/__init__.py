"""The Pipeline API: nodes, conditionals, execution and storage."""
