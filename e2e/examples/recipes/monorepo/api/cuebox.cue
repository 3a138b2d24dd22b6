import shared "example.com/repo/profiles"

profiles: e2e: shared.Service
