// Package dbstory tests package sqlitedb with what users bring to it: real processes, a migration
// tool, and another SQLite.
//
// In the story, three hosts share a database on each emulator, and whichever leads moves money
// between accounts. The leader is killed, stopped past its TTL and cut off. Afterwards Python's
// sqlite3 reads an export, in which every commit that returned must be, and none that was refused.
// BUCKETPLANE_TORTURE makes it longer.
package dbstory
