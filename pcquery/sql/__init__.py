"""Rules to sqlglot trees and back; what each dialect needs."""
