prepablation_list_files()
slicerMacroBuildScriptedModule(NAME PrepAblationAudit SCRIPTS ${scripts} RESOURCES ${resources} WITH_GENERIC_TESTS)
