"""Questions with several documents and free-text answers, as in DuReader."""
