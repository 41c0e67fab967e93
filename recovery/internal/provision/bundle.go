package provision

import "github.com/requorum/requorum/snapshot/backup"

// KitsIn reads the hosts in a backup. Only a bundle has any.
func KitsIn(opened *backup.Backup) (Kits, error) {
	var files []File
	for _, file := range opened.Files {
		files = append(files, File(file))
	}
	return ReadKits(files)
}
