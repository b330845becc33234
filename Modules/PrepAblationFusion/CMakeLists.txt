prepablation_list_files()
slicerMacroBuildScriptedModule(NAME PrepAblationFusion SCRIPTS ${scripts} RESOURCES ${resources} WITH_GENERIC_TESTS)
