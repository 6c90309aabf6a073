/* File names. */
#pragma once

/* `path`, from the working directory if it is relative. The result is never freed. */
const char *path_absolute(const char *path);

/* The same of an environment variable, or NULL if that is unset or empty. */
const char *path_from_environment(const char *variable);

/* `named` if that is not NULL, else `usual` if there is such a file, else NULL. */
const char *path_of_configuration(const char *named, const char *usual);
