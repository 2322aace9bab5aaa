-- The step from format 1 to format 2. It rewrites no row, so a home of any size opens at once.

ALTER TABLE schemas RENAME COLUMN marking TO expiry_spec;
ALTER TABLE schemas RENAME COLUMN marked TO is_indexed;
ALTER TABLE rows RENAME COLUMN doubt TO undated;
ALTER TABLE partitions RENAME COLUMN doubts TO undated;
ALTER TABLE classes RENAME COLUMN doubts TO undated;
ALTER TABLE chunk_files RENAME COLUMN loose TO orphaned;
