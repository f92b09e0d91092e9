/* Temporary directory trees, such as a constructed /proc and /sys. A failure fails the test. */
#pragma once

#include "base/file.h"

/* As a cmocka fixture, whose state is the root's path. */
int tree_setup(void **state);
int tree_teardown(void **state);
#define tree_test(name) cmocka_unit_test_setup_teardown(name, tree_setup, tree_teardown)

/* Makes the directories on the way, and replaces any file that is there. */
void tree_write(const char *root, const char *path, const void *data, size_t size);

/*
 * Each line of `description` is one of:
 *   PATH = TEXT      a file of that line; a | in it starts another line
 *   PATH -> TARGET   a symbolic link
 *   PATH             removes it, with all below it
 */
void tree_apply(const char *root, const char *description);

/* Replaces the tree with tests/data/hosts/NAME.txt, and then applies `changes`. */
void tree_load_host(const char *root, const char *name, const char *changes);
