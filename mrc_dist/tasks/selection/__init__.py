"""Answer selection: rank a question's candidate answers."""
