"""YAMNet, the AudioSet classifier by Plakal and Ellis (Google, Apache 2.0)."""
