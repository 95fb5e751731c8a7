"""The built-in label formats. Each is a plugin of the kind `label_formats`."""
