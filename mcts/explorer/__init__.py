"""The tree explorer: any policy's tree as a page that needs no network."""
