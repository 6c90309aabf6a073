/* File names. */
#pragma once

/* `path`, from the working directory if it is relative. The result is never freed. */
const char *path_absolute(const char *path);

/* The same of an environment variable, or NULL if that is unset or empty. */
const char *path_from_environment(const char *variable);
