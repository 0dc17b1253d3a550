"""The `.eval` methods, and each library's frames on the way in and out."""
