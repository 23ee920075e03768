"""The commands, by the machine that they run on. They import heavy libraries only when they run."""
