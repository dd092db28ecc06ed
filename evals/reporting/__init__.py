"""Result files, scores and reports."""
