prepablation_list_files()
slicerMacroBuildScriptedModule(NAME PrepAblationStudy SCRIPTS ${scripts} RESOURCES ${resources} WITH_GENERIC_TESTS)
