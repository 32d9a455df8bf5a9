#include "db/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "db/files.h"
#include "src/base/file.h"

/* Other hosts can write to these. They need not see the lock on the directory, and never see the shared
 * memory through which SQLite guards its log. */
static const struct {
    uint32_t magic;
    const char *name;
} network_file_systems[] = {
    {0x6969, "NFS"},        {0x517B, "SMB"},      {0xFF534D42, "SMB"},    {0xFE534D42, "SMB"},
    {0x0BD00BD0, "Lustre"}, {0x47504653, "GPFS"}, {0x19830326, "BeeGFS"}, {0x00C36400, "CephFS"},
    {0xAAD7AAEA, "PanFS"},  {0x5346414F, "AFS"},  {0x6B414653, "AFS"},
};

static enum status file_system_check(const char *directory, struct error *err) {
    struct statfs facts;
    if (statfs(".", &facts) != 0) return fail_errno(err, "cannot use %s", directory);
    for (int k = 0; k < COUNT_OF(network_file_systems); k++)
        if ((uint32_t)facts.f_type == network_file_systems[k].magic)
            return fail(err, ERR_CONFLICT,
                        "%s is on %s, where the database cannot be locked against other hosts. Name a "
                        "directory on a local disk with --data-dir, and move there whatever this one holds. "
                        "Only slurm_shared_dir belongs on a network file system",
                        directory, network_file_systems[k].name);
    return OK;
}

enum status directory_claim(const char *directory, int *lock, struct error *err) {
    if (!directory_make(directory) || chdir(directory) != 0)
        return fail_errno(err, "cannot use %s", directory);
    TRY(file_system_check(directory, err));
    *lock = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*lock < 0 || flock(*lock, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? fail(err, ERR_CONFLICT, "another gpusolved is using %s", directory)
                                    : fail_errno(err, "cannot lock %s", directory);
    /* A sticky directory, such as /tmp, belongs to everybody, and making it private would lock them out. */
    struct stat facts;
    if (fstat(*lock, &facts) == 0 && facts.st_mode & S_ISVTX)
        return fail(err, ERR_CONFLICT, "%s is shared with other users; name a directory inside it",
                    directory);
    if (chmod(".", 0700) != 0) return fail_errno(err, "cannot make %s private", directory);
    directory_sync(".."); /* its parent need not be readable */
    return OK;
}

static bool has_stored_files(void) {
    DIR *listing = opendir(FILES_DIRECTORY);
    if (!listing) return false;
    const struct dirent *entry = readdir(listing);
    while (entry && !hex_is(entry->d_name, ID_LENGTH)) entry = readdir(listing);
    bool has_any = entry != NULL;
    closedir(listing);
    return has_any;
}

static bool has_bytes(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && facts.st_size > 0;
}

static enum status database_loss_report(const char *witness, struct error *err) {
    char directory[PATH_MAX];
    return fail(err, ERR_CONFLICT,
                "in %s, " DATABASE_FILE " is missing or empty, but %s holds data. Put the database back, or "
                "restore a backup; to start with no jobs and no datasets, move %s out of the directory",
                getcwd(directory, sizeof directory) ? directory : "the data directory", witness, witness);
}

enum status directory_check_unused(struct error *err) {
    return has_stored_files() ? database_loss_report(FILES_DIRECTORY "/", err) : OK;
}

enum status directory_check_database(struct error *err) {
    if (has_bytes(DATABASE_FILE)) return OK;
    TRY(directory_check_unused(err));
    return has_bytes(LOG_FILE) ? database_loss_report(LOG_FILE, err) : OK;
}
