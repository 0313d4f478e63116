# shellcheck shell=bash disable=SC2034
package=sqlite3
minimum=3.46.1
spdx=blessing
licences=(LICENSE.md debian/copyright)

build() {
    CC=gcc CFLAGS=-O0 LDFLAGS='' ./configure --disable-tcl --disable-readline
    make sqlite3.c
    CFLAGS+=$(printf ' -DSQLITE_%s' THREADSAFE=2 DQS=0 DEFAULT_MEMSTATUS=0 DEFAULT_FOREIGN_KEYS=1 \
        DEFAULT_FILE_PERMISSIONS=0600 TRUSTED_SCHEMA=0 TEMP_STORE=3 SECURE_DELETE \
        OMIT_LOAD_EXTENSION OMIT_DEPRECATED OMIT_SHARED_CACHE)
    CFLAGS+=" -DHAVE_FDATASYNC -DHAVE_USLEEP"
    compile_archive sqlite3 sqlite3.c
    cp sqlite3.h "$PREFIX/include"
}
