"""The one meter: every model call is filtered, budgeted, retried and recorded here."""
